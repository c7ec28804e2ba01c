package metricsd.presto;

import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.math.BigDecimal;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;

/**
 * Reads Presto's events into maps and lists, under the names that Jackson would give. It goes by
 * reflection because getters come and go between releases, and Presto hides its Jackson from plugins.
 */
final class Getters {
    /** Stands for the one getter whose value is the whole object's. */
    private static final String WHOLE = "";

    private static final ClassValue<Map<String, Method>> BY_CLASS = new ClassValue<Map<String, Method>>() {
        @Override
        protected Map<String, Method> computeValue(Class<?> type) {
            return find(type);
        }
    };

    private Getters() {}

    static Object read(Object value) throws ReflectiveOperationException {
        if (value == null || value instanceof String || value instanceof Number) {
            return value;
        }
        if (value instanceof Optional) {
            return read(((Optional<?>) value).orElse(null));
        }
        if (value instanceof Duration) {
            return BigDecimal.valueOf(((Duration) value).toMillis(), 3);
        }
        if (value instanceof Iterable) {
            List<Object> list = new ArrayList<>();
            for (Object element : (Iterable<?>) value) {
                list.add(read(element));
            }
            return list;
        }
        Map<Object, Object> fields = new LinkedHashMap<>();
        if (value instanceof Map) {
            for (Map.Entry<?, ?> entry : ((Map<?, ?>) value).entrySet()) {
                fields.put(entry.getKey(), read(entry.getValue()));
            }
            return fields;
        }
        // Its own text is rounded to two decimals of a large unit.
        if (value.getClass().getSimpleName().equals("DataSize")) {
            return value.getClass().getMethod("toBytes").invoke(value) + "B";
        }
        for (Map.Entry<String, Method> getter : BY_CLASS.get(value.getClass()).entrySet()) {
            fields.put(getter.getKey(), read(call(getter.getValue(), value)));
        }
        return fields.isEmpty() ? value : fields.getOrDefault(WHOLE, fields);
    }

    /** One getter that fails is no reason to lose the event. */
    private static Object call(Method getter, Object owner) {
        try {
            return getter.invoke(owner);
        } catch (ReflectiveOperationException e) {
            return null;
        }
    }

    /** The events' own classes have no annotations. In any other, a getter without one may lead anywhere. */
    private static Map<String, Method> find(Class<?> type) {
        boolean isBean = !type.isEnum() && type.getName().matches(".*\\.spi\\.(eventlistener|statistics)\\..*");
        Map<String, Method> getters = new TreeMap<>();
        for (Method method : type.getMethods()) {
            if (method.getParameterCount() > 0
                    || Modifier.isStatic(method.getModifiers())
                    || method.getDeclaringClass() == Object.class) {
                continue;
            }
            String name = method.getName().replaceFirst("^(get|is)(?=[A-Z])", "");
            if (isAnnotated(method, "JsonValue")) {
                getters.put(WHOLE, method);
            } else if (isAnnotated(method, "JsonProperty") || (isBean && !name.equals(method.getName()))) {
                getters.put(Character.toLowerCase(name.charAt(0)) + name.substring(1), method);
            }
        }
        return getters;
    }

    private static boolean isAnnotated(Method method, String annotation) {
        return Arrays.stream(method.getAnnotations())
                .anyMatch(each -> each.annotationType().getSimpleName().equals(annotation));
    }
}
