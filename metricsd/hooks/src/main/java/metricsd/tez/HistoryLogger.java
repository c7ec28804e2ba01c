package metricsd.tez;

import java.util.concurrent.Callable;
import metricsd.hook.Fields;
import metricsd.hook.Json;
import metricsd.hook.Sender;
import org.apache.hadoop.conf.Configuration;
import org.apache.tez.common.ReflectionUtils;
import org.apache.tez.common.counters.TezCounters;
import org.apache.tez.dag.api.TezConfiguration;
import org.apache.tez.dag.api.records.DAGProtos.CallerContextProto;
import org.apache.tez.dag.app.dag.DAG;
import org.apache.tez.dag.history.DAGHistoryEvent;
import org.apache.tez.dag.history.HistoryEvent;
import org.apache.tez.dag.history.events.DAGFinishedEvent;
import org.apache.tez.dag.history.events.TaskAttemptFinishedEvent;
import org.apache.tez.dag.history.events.VertexFinishedEvent;
import org.apache.tez.dag.history.logging.HistoryLoggingService;

/**
 * Sends each finished DAG, vertex and task attempt. Tez has room for one history logger, so this one also
 * runs the one whose place it takes.
 */
public final class HistoryLogger extends HistoryLoggingService {
    private HistoryLoggingService original;
    private Sender sender;

    public HistoryLogger() {
        super(HistoryLogger.class.getName());
    }

    @Override
    protected void serviceInit(Configuration conf) throws Exception {
        sender = new Sender(conf::get, "tez", new Fields());
        original = ReflectionUtils.createClazzInstance(conf.getTrimmed(
                "metricsd.tez.history-logger", TezConfiguration.TEZ_HISTORY_LOGGING_SERVICE_CLASS_DEFAULT));
        original.setAppContext(appContext);
        original.init(conf);
    }

    @Override
    protected void serviceStart() {
        original.start();
    }

    @Override
    protected void serviceStop() {
        // Hadoop also stops a service that failed to start.
        if (original != null) {
            original.stop();
            sender.flush();
        }
    }

    @Override
    public void handle(DAGHistoryEvent wrapped) {
        original.handle(wrapped);
        HistoryEvent event = wrapped.getHistoryEvent();
        if (event instanceof DAGFinishedEvent) {
            send(() -> dag((DAGFinishedEvent) event));
        } else if (event instanceof VertexFinishedEvent) {
            send(() -> vertex((VertexFinishedEvent) event));
        } else if (event instanceof TaskAttemptFinishedEvent) {
            send(() -> attempt((TaskAttemptFinishedEvent) event));
        }
    }

    /** An application master runs one DAG at a time. */
    private void send(Callable<Fields> own) {
        sender.send(() -> {
            DAG dag = appContext.getCurrentDAG();
            CallerContextProto caller = dag.getJobPlan().getCallerContext();
            Fields fields = own.call();
            fields.with("applicationId", appContext.getApplicationID())
                    .with("dagId", dag.getID())
                    .with("queryId", hiveQueryId(caller))
                    .with("callerType", caller.getCallerType())
                    .with("callerId", caller.getCallerId());
            return Json.write(fields);
        });
    }

    /** Hive 4 appends the user to it. */
    private static String hiveQueryId(CallerContextProto caller) {
        return caller.getCallerType().equals("HIVE_QUERY_ID")
                ? caller.getCallerId().split("_User:")[0]
                : null;
    }

    private Fields dag(DAGFinishedEvent event) {
        Fields fields = new Fields()
                .with("kind", "dag_finished")
                .with("dagName", event.getDagName())
                .with("user", event.getUser())
                .with("queue", appContext.getQueueName())
                .with("state", event.getState())
                .with("diagnostics", event.getDiagnostics());
        return withWork(fields, event.getStartTime(), event.getFinishTime(), event.getTezCounters());
    }

    private static Fields vertex(VertexFinishedEvent event) {
        Fields fields = new Fields()
                .with("kind", "vertex_finished")
                .with("vertexId", event.getVertexID())
                .with("vertexName", event.getVertexName())
                .with("tasks", event.getNumTasks())
                .with("state", event.getState())
                .with("diagnostics", event.getDiagnostics());
        return withWork(fields, event.getStartTime(), event.getFinishTime(), event.getTezCounters());
    }

    private static Fields attempt(TaskAttemptFinishedEvent event) {
        Fields fields = new Fields()
                .with("kind", "task_attempt_finished")
                .with("attemptId", event.getTaskAttemptID())
                .with("vertexId", event.getTaskAttemptID().getTaskID().getVertexID())
                .with("state", event.getState())
                .with("terminationCause", event.getTaskAttemptError())
                .with("diagnostics", event.getDiagnostics());
        return withWork(fields, event.getStartTime(), event.getFinishTime(), event.getCounters());
    }

    /** What never started has a start time of 0 or less. */
    private static Fields withWork(Fields fields, long start, long end, TezCounters counters) {
        fields.put("startTime", start > 0 ? start : null);
        fields.put("endTime", end);
        fields.putAll(new Counters().add(counters).fields());
        return fields;
    }
}
