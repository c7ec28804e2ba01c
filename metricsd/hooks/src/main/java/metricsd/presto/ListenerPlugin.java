package metricsd.presto;

import com.facebook.presto.spi.Plugin;
import com.facebook.presto.spi.eventlistener.EventListener;
import com.facebook.presto.spi.eventlistener.EventListenerFactory;
import com.facebook.presto.spi.eventlistener.QueryCompletedEvent;
import com.facebook.presto.spi.eventlistener.QueryCreatedEvent;
import java.util.Collections;
import java.util.Map;
import metricsd.hook.Fields;
import metricsd.hook.Json;
import metricsd.hook.Sender;

/** Presto's event listener {@code metricsd}. */
public final class ListenerPlugin implements Plugin, EventListenerFactory {
    @Override
    public Iterable<EventListenerFactory> getEventListenerFactories() {
        return Collections.singleton(this);
    }

    @Override
    public String getName() {
        return "metricsd";
    }

    @Override
    public EventListener create(Map<String, String> properties) {
        Sender sender = new Sender(properties::get, "presto", new Fields());
        return new EventListener() {
            @Override
            public void queryCreated(QueryCreatedEvent event) {
                sender.send(() -> Json.write(Getters.read(event)));
            }

            @Override
            public void queryCompleted(QueryCompletedEvent event) {
                sender.send(() -> Json.write(Getters.read(event)));
            }
        };
    }
}
