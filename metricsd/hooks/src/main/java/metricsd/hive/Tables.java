package metricsd.hive;

import java.util.Collection;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import metricsd.hook.Fields;
import org.apache.hadoop.hive.ql.hooks.Entity;
import org.apache.hadoop.hive.ql.hooks.HookContext;
import org.apache.hadoop.hive.ql.metadata.Table;
import org.apache.hadoop.hive.ql.parse.ColumnAccessInfo;

/** The tables that a statement read or wrote. */
final class Tables {
    /** What Hive reads for a SELECT with no FROM. */
    private static final String PLACEHOLDER = "_dummy_database";

    private Tables() {}

    /** Hive records the columns only with {@code hive.stats.collect.scancols}. */
    static Collection<Fields> read(HookContext run) {
        Map<String, Fields> tables = describe(run.getInputs());
        ColumnAccessInfo access = run.getQueryPlan().getColumnAccessInfo();
        if (access != null) {
            tables.forEach((name, fields) ->
                    fields.put("columns", access.getTableToColumnAccessMap().get(name)));
        }
        return tables.values();
    }

    static Collection<Fields> written(HookContext run) {
        return describe(run.getOutputs()).values();
    }

    /** By Hive's own name for a table, {@code database@table}. Partitions are counted: there may be thousands. */
    private static Map<String, Fields> describe(Set<? extends Entity> entities) {
        Map<String, Fields> tables = new TreeMap<>();
        for (Entity entity : entities) {
            Table table = entity.getTable();
            if (table == null || PLACEHOLDER.equals(table.getDbName())) {
                continue;
            }
            Fields fields = tables.computeIfAbsent(table.getCompleteName(), name -> new Fields()
                    .with("schema", table.getDbName())
                    .with("table", table.getTableName())
                    .with("view", table.isView())
                    .with("partitionColumns", table.getPartColNames())
                    .with("partitions", 0));
            if (entity.getPartition() != null) {
                fields.put("partitions", (Integer) fields.get("partitions") + 1);
            }
        }
        return tables;
    }
}
