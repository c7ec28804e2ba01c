import java.nio.file.Files;
import java.nio.file.Paths;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;

/** Runs a file's statements as a user, in an embedded HiveServer2. Hive 4.0.1 published no Beeline. */
public final class HiveScript {
    public static void main(String[] args) throws Exception {
        String script = new String(Files.readAllBytes(Paths.get(args[0])), "UTF-8");
        try (Connection hive = DriverManager.getConnection("jdbc:hive2:///;auth=noSasl", args[1], "")) {
            for (String sql : script.split(";\n")) {
                try (Statement statement = hive.createStatement()) {
                    if (statement.execute(sql.trim())) {
                        print(statement.getResultSet());
                    }
                } catch (SQLException e) {
                    System.out.println("failed: " + e.getMessage());
                }
            }
        }
        System.exit(0);
    }

    private static void print(ResultSet rows) throws SQLException {
        while (rows.next()) {
            StringBuilder line = new StringBuilder("row:");
            for (int column = 1; column <= rows.getMetaData().getColumnCount(); column++) {
                line.append(' ').append(rows.getString(column));
            }
            System.out.println(line);
        }
    }
}
