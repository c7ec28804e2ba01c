package metricsd.hook;

import java.util.LinkedHashMap;

/** A JSON object in the making. */
public final class Fields extends LinkedHashMap<String, Object> {
    private static final long serialVersionUID = 1;

    public Fields with(String name, Object value) {
        put(name, value);
        return this;
    }
}
