package metricsd.hook;

import java.util.function.UnaryOperator;

/** The {@code metricsd.*} properties of an engine. docs/engines.md lists them. */
final class Settings {
    private final UnaryOperator<String> properties;

    Settings(UnaryOperator<String> properties) {
        this.properties = properties;
    }

    /** A blank value counts as none. */
    String text(String name, String otherwise) {
        String value = properties.apply("metricsd." + name);
        return value == null || value.trim().isEmpty() ? otherwise : value.trim();
    }

    long number(String name, long otherwise) {
        String value = text(name, String.valueOf(otherwise));
        if (!value.matches("\\d{1,9}")) {
            throw new IllegalArgumentException("metricsd." + name + " must be a whole number, not " + value);
        }
        return Long.parseLong(value);
    }
}
