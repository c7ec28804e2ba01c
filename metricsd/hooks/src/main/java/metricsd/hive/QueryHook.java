package metricsd.hive;

import metricsd.hook.Fields;
import metricsd.hook.Json;
import metricsd.hook.Sender;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.ql.hooks.HookContext;
import org.apache.hadoop.hive.ql.hooks.QueryLifeTimeHook;
import org.apache.hadoop.hive.ql.hooks.QueryLifeTimeHookContext;

/** For {@code hive.query.lifetime.hooks}: one event for each statement, when it ends or fails to compile. */
public final class QueryHook implements QueryLifeTimeHook {
    /** Set up from hive-site.xml alone: with a session's SET, a user could send the server's token elsewhere. */
    private static final Sender SENDER = new Sender(new HiveConf()::get, "hive", new Fields());

    @Override
    public void beforeCompile(QueryLifeTimeHookContext context) {}

    @Override
    public void afterCompile(QueryLifeTimeHookContext context, boolean failed) {
        if (failed && !willRecompile(context)) {
            SENDER.send(() -> Json.write(QueryEvent.notCompiled(context)));
        }
    }

    @Override
    public void beforeExecution(QueryLifeTimeHookContext context) {}

    @Override
    public void afterExecution(QueryLifeTimeHookContext context, boolean failed) {
        SENDER.send(() -> Json.write(QueryEvent.executed(context, failed)));
    }

    /** Hive 4 starts again without its cost-based optimizer, and the statement may yet succeed. */
    private static boolean willRecompile(QueryLifeTimeHookContext context) {
        HookContext run = context.getHookContext();
        HiveConf conf = context.getHiveConf();
        Throwable cause = run == null ? null : run.getException();
        return cause != null
                && cause.getClass().getSimpleName().equals("ReCompileException")
                && conf.getBoolean("hive.query.reexecution.enabled", false)
                && conf.get("hive.query.reexecution.strategies", "").contains("recompile_without_cbo");
    }
}
