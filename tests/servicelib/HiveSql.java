import java.io.PrintWriter;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.ql.DriverFactory;
import org.apache.hadoop.hive.ql.IDriver;
import org.apache.hadoop.hive.ql.session.SessionState;

/** Runs the statements in one file, separated by NULs, and writes their rows to another. */
public class HiveSql {
    public static void main(String[] files) throws Exception {
        HiveConf conf = new HiveConf(SessionState.class);
        SessionState.start(conf);
        String script = new String(Files.readAllBytes(Paths.get(files[0])), StandardCharsets.UTF_8);
        try (PrintWriter out = new PrintWriter(files[1], "UTF-8")) {
            for (String statement : script.split("\0")) {
                IDriver driver = DriverFactory.newDriver(conf);
                // Hive 4 throws, and Hive 3 returns the failure, as an exception.
                Object response = driver.run(statement);
                if (response instanceof Exception
                        && !response.getClass().getMethod("getResponseCode").invoke(response).equals(0)) {
                    throw (Exception) response;
                }
                for (List<String> rows = new ArrayList<>(); driver.getResults(rows); rows.clear()) {
                    rows.forEach(out::println);
                }
                driver.close();
            }
        }
        System.exit(0);
    }
}
