import java.io.PrintStream;
import java.util.ArrayList;
import java.util.List;
import java.util.Scanner;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.ql.DriverFactory;
import org.apache.hadoop.hive.ql.IDriver;
import org.apache.hadoop.hive.ql.session.SessionState;

/** Hive's side of a session; see session.py. */
public class HiveSql {
    public static void main(String[] arguments) throws Exception {
        PrintStream out = new PrintStream(System.out, true, "UTF-8");
        System.setOut(System.err);
        HiveConf conf = new HiveConf(SessionState.class);
        SessionState.start(conf);
        Scanner statements = new Scanner(System.in, "UTF-8").useDelimiter("\0");
        while (statements.hasNext()) {
            try (IDriver driver = DriverFactory.newDriver(conf)) {
                run(driver, statements.next(), out);
                out.println("done");
            } catch (Exception failure) {
                failure.printStackTrace();
                out.println("failed " + failure.toString().replace('\n', ' '));
            }
        }
        System.exit(0);
    }

    private static void run(IDriver driver, String statement, PrintStream out) throws Exception {
        // Hive 4 throws, and Hive 3 returns the failure, as an exception.
        Object response = driver.run(statement);
        if (response instanceof Exception
                && !response.getClass().getMethod("getResponseCode").invoke(response).equals(0)) {
            throw (Exception) response;
        }
        for (List<String> rows = new ArrayList<>(); driver.getResults(rows); rows.clear()) {
            rows.forEach(row -> out.println("row " + row));
        }
    }
}
