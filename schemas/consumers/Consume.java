// Prints a topic's events as JSON lines: java -cp 'jars/*' Consume.java BROKERS TOPIC
//
// Needs org.apache.kafka:kafka-clients, which brings the codecs, and org.msgpack:msgpack-core.

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.msgpack.value.ValueFactory.newMap;
import static org.msgpack.value.ValueFactory.newString;

import com.github.luben.zstd.ZstdInputStream;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.PrintStream;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.zip.GZIPInputStream;
import net.jpountz.lz4.LZ4FrameInputStream;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.msgpack.core.MessagePack;
import org.msgpack.value.Value;
import org.xerial.snappy.Snappy;

public class Consume {
    public static void main(String[] args) throws IOException {
        Map<String, Object> settings =
                Map.of("bootstrap.servers", args[0], "group.id", "example-java", "auto.offset.reset", "earliest");
        var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
        consumer.subscribe(List.of(args[1]));
        var out = new PrintStream(System.out, true, UTF_8);
        while (true) {
            for (var record : consumer.poll(Duration.ofSeconds(1))) {
                var event = new LinkedHashMap<>(unpack(record.value()).asMapValue().map());
                if (!text(event, "v").equals("1")) throw new IOException("unknown record version");
                if (text(event, "type").equals("metricsd_heartbeat")) continue;
                byte[] packed = event.get(newString("payload")).asBinaryValue().asByteArray();
                byte[] payload = decompress(text(event, "compression"), packed);
                boolean isMsgpack = text(event, "format").equals("msgpack");
                event.put(newString("payload"), isMsgpack ? unpack(payload) : newString(new String(payload, UTF_8)));
                out.println(newMap(event).toJson());
            }
        }
    }

    static byte[] decompress(String compression, byte[] packed) throws IOException {
        var bytes = new ByteArrayInputStream(packed);
        try (InputStream plain = switch (compression) {
            case "none" -> bytes;
            case "snappy" -> new ByteArrayInputStream(Snappy.uncompress(packed));
            case "zstd" -> new ZstdInputStream(bytes);
            case "lz4" -> new LZ4FrameInputStream(bytes);
            case "gzip" -> new GZIPInputStream(bytes);
            default -> throw new IOException("unknown compression " + compression);
        }) {
            return plain.readAllBytes();
        }
    }

    static Value unpack(byte[] bytes) throws IOException {
        return MessagePack.newDefaultUnpacker(bytes).unpackValue();
    }

    static String text(Map<Value, Value> event, String key) {
        return event.get(newString(key)).toString();
    }
}
