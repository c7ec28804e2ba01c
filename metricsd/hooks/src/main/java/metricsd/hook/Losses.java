package metricsd.hook;

import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.TimeUnit;

/** Counts dropped events, and reports trouble without flooding the engine's log. */
final class Losses {
    private static final long QUIET_NS = TimeUnit.MINUTES.toNanos(1);

    private final String type;
    private final Map<String, Long> lastWarned = new HashMap<>();
    private long dropped;
    private long totalled;

    Losses(String type) {
        this.type = type;
    }

    synchronized void drop(int events, String why, Object detail) {
        dropped += events;
        warn(why, "dropped " + events + " (" + dropped + " so far): " + why + ": " + detail);
    }

    /** Each topic is logged once a minute at most. */
    synchronized void warn(String topic, String message) {
        Long last = lastWarned.get(topic);
        if (last == null || System.nanoTime() - last >= QUIET_NS) {
            lastWarned.put(topic, System.nanoTime());
            log(message);
        }
    }

    synchronized void logTotal() {
        if (dropped > totalled) {
            totalled = dropped;
            log("dropped " + dropped + " in all");
        }
    }

    /** Standard error is the one log that every engine has, and that still works during the JVM's exit. */
    private void log(String message) {
        System.err.println("metricsd: " + type + " events: " + message);
    }
}
