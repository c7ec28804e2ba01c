package metricsd.hive;

import java.io.IOException;
import java.util.Map;
import java.util.TreeMap;
import metricsd.hook.Fields;
import metricsd.tez.Counters;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.ql.Context;
import org.apache.hadoop.hive.ql.QueryPlan;
import org.apache.hadoop.hive.ql.exec.TaskRunner;
import org.apache.hadoop.hive.ql.exec.tez.TezTask;
import org.apache.hadoop.hive.ql.hooks.HookContext;
import org.apache.hadoop.hive.ql.hooks.HookUtils;
import org.apache.hadoop.hive.ql.hooks.QueryLifeTimeHookContext;
import org.apache.hadoop.hive.ql.log.PerfLogger;
import org.apache.hadoop.hive.ql.parse.ParseException;
import org.apache.hadoop.hive.ql.parse.ParseUtils;
import org.apache.hadoop.hive.ql.session.SessionState;
import org.apache.hive.common.util.HiveVersionInfo;

/** The fields of a statement's event. They are read on the query's thread, since Hive reuses its objects. */
final class QueryEvent {
    private QueryEvent() {}

    static Fields notCompiled(QueryLifeTimeHookContext context) throws Exception {
        // A plan's text has been through the site's own redactors, and this has not.
        String query = HookUtils.redactLogString(context.getHiveConf(), context.getCommand());
        return common(context, query, true)
                .with("createTime", steps("getStartTimes").get("compile"));
    }

    static Fields executed(QueryLifeTimeHookContext context, boolean failed) throws Exception {
        HookContext run = context.getHookContext();
        if (run == null) {
            return notCompiled(context);
        }
        QueryPlan plan = run.getQueryPlan();
        Fields fields = common(context, plan.getQueryStr(), failed);
        fields.with("queryId", plan.getQueryId())
                .with("queryType", plan.getOperationName())
                .with("createTime", plan.getQueryStartTime())
                .with("executionStartTime", steps("getStartTimes").get("Driver.execute"))
                .with("inputs", Tables.read(run))
                .with("outputs", Tables.written(run));
        // Made only if needed: a Hive that runs on MapReduce may lack Tez's classes.
        Counters counters = null;
        for (TaskRunner runner : run.getCompleteTaskList()) {
            if (runner.getTask() instanceof TezTask) {
                counters = counters == null ? new Counters() : counters;
                counters.add(((TezTask) runner.getTask()).getTezCounters());
            }
        }
        if (counters != null) {
            fields.putAll(counters.fields());
        }
        return fields;
    }

    private static Fields common(QueryLifeTimeHookContext context, String query, boolean failed) throws Exception {
        HiveConf conf = context.getHiveConf();
        SessionState session = SessionState.get();
        String engine = conf.get("hive.execution.engine");
        String user = session.getUserName();
        return new Fields()
                .with("queryId", conf.get("hive.query.id"))
                .with("queryState", failed ? "FAILED" : "FINISHED")
                .with("user", user == null ? conf.getUser() : user)
                .with("source", session.isHiveServerQuery() ? "hiveserver2" : "cli")
                .with("schema", session.getCurrentDatabase())
                .with("queue", conf.get("tez".equalsIgnoreCase(engine) ? "tez.queue.name" : "mapreduce.job.queuename"))
                .with("endTime", System.currentTimeMillis())
                .with("query", query)
                .with("syntaxTree", syntaxTree(query, conf))
                .with("failureMessage", failed ? failure(context.getHookContext()) : null)
                .with("sessionId", session.getSessionId())
                .with("remoteClientAddress", session.getUserIpAddress())
                .with("executionEngine", engine)
                .with("serverVersion", HiveVersionInfo.getVersion())
                .with("sessionProperties", session.getOverriddenConfigurations())
                .with("timingsMs", timings());
    }

    /** Parsed again, since the analyzer rewrites Hive's own tree and does not keep it. */
    private static String syntaxTree(String query, HiveConf conf) throws IOException {
        try {
            return ParseUtils.parse(query, new Context(conf)).toStringTree();
        } catch (ParseException | RuntimeException | StackOverflowError e) {
            return null;
        }
    }

    /** Before Hive 4, a statement that does not compile has no context. */
    private static String failure(HookContext run) {
        if (run == null) {
            return null;
        }
        return run.getErrorMessage() == null && run.getException() != null
                ? run.getException().getMessage()
                : run.getErrorMessage();
    }

    private static Map<String, Long> timings() throws ReflectiveOperationException {
        Map<String, Long> starts = steps("getStartTimes");
        Map<String, Long> durations = new TreeMap<>();
        steps("getEndTimes").forEach((step, end) -> durations.put(step, end - starts.getOrDefault(step, end)));
        // A step that began again and did not end.
        durations.values().removeIf(duration -> duration < 0);
        return durations;
    }

    /** By reflection, since Hive 4 changed the return types. */
    private static Map<String, Long> steps(String getter) throws ReflectiveOperationException {
        Map<?, ?> found = (Map<?, ?>) PerfLogger.class.getMethod(getter).invoke(SessionState.getPerfLogger());
        Map<String, Long> times = new TreeMap<>();
        found.forEach((step, time) -> times.put((String) step, (Long) time));
        return times;
    }
}
