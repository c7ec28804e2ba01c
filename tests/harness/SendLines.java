import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import metricsd.hook.Fields;
import metricsd.hook.Sender;

/** Stands for an engine: hands each line of input to the hooks' sender, and answers an empty one in kind. */
public final class SendLines {
    public static void main(String[] args) throws Exception {
        Sender sender = new Sender(System::getProperty, "lines", new Fields().with("team", "b&i \u00e9"));
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        input.lines().forEach(line -> {
            if (line.isEmpty()) {
                System.out.println();
            } else {
                sender.send(() -> line);
            }
        });
    }
}
