import java.lang.reflect.Field;
import java.net.InetAddress;
import java.util.Arrays;

/**
 * Runs a main class, named by the first argument, with its wildcard listeners on loopback.
 *
 * <p>Hive's metastore before 4, Presto's Thrift server and Java's local JMX agent have no setting for
 * their address. They all take it from one cached field of Java 8, which this sets first.
 */
public final class Loopback {
    public static void main(String[] args) throws Exception {
        Object resolver = field(InetAddress.class, "impl").get(null);
        field(resolver.getClass(), "anyLocalAddress").set(resolver, InetAddress.getLoopbackAddress());
        Object rest = Arrays.copyOfRange(args, 1, args.length);
        Class.forName(args[0]).getMethod("main", String[].class).invoke(null, rest);
    }

    private static Field field(Class<?> owner, String name) throws NoSuchFieldException {
        Field field = owner.getDeclaredField(name);
        field.setAccessible(true);
        return field;
    }
}
