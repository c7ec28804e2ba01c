package metricsd.tez;

import java.util.Collections;
import java.util.Map;
import java.util.TreeMap;
import metricsd.hook.Fields;
import org.apache.tez.common.counters.CounterGroup;
import org.apache.tez.common.counters.FileSystemCounter;
import org.apache.tez.common.counters.TaskCounter;
import org.apache.tez.common.counters.TezCounter;
import org.apache.tez.common.counters.TezCounters;

/** Adds up Tez's counters, by group and name. */
public final class Counters {
    private final Map<String, Map<String, Long>> groups = new TreeMap<>();

    public Counters add(TezCounters counters) {
        if (counters != null) {
            for (CounterGroup group : counters) {
                Map<String, Long> sums = groups.computeIfAbsent(group.getName(), name -> new TreeMap<>());
                for (TezCounter counter : group) {
                    sums.merge(counter.getName(), counter.getValue(), Long::sum);
                }
            }
        }
        return this;
    }

    /** The fields for an event: the figures that most questions need, then every counter. */
    public Fields fields() {
        return new Fields()
                .with("cpuTimeMs", get(TaskCounter.CPU_MILLISECONDS))
                .with("gcTimeMs", get(TaskCounter.GC_TIME_MILLIS))
                .with("physicalMemoryBytes", get(TaskCounter.PHYSICAL_MEMORY_BYTES))
                .with("inputSplitBytes", get(TaskCounter.INPUT_SPLIT_LENGTH_BYTES))
                .with("shuffledBytes", get(TaskCounter.SHUFFLE_BYTES))
                .with("spilledBytes", get(TaskCounter.ADDITIONAL_SPILLS_BYTES_WRITTEN))
                .with("readBytes", remote(FileSystemCounter.BYTES_READ))
                .with("writtenBytes", remote(FileSystemCounter.BYTES_WRITTEN))
                .with("counters", groups);
    }

    private Long get(TaskCounter counter) {
        return group(TaskCounter.class).get(counter.name());
    }

    /** Over all file systems but the local one, whose bytes are mostly shuffle and spill. */
    private Long remote(FileSystemCounter counter) {
        return group(FileSystemCounter.class).entrySet().stream()
                .filter(each ->
                        each.getKey().endsWith("_" + counter) && !each.getKey().startsWith("FILE_"))
                .map(Map.Entry::getValue)
                .reduce(Long::sum)
                .orElse(null);
    }

    private Map<String, Long> group(Class<?> names) {
        return groups.getOrDefault(names.getName(), Collections.emptyMap());
    }
}
