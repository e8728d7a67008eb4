import com.fasterxml.jackson.databind.ObjectMapper;
import com.mongodb.client.MongoClient;
import com.mongodb.client.MongoClients;
import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import java.nio.charset.StandardCharsets;
import java.sql.DriverManager;
import java.util.*;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.storage.SimpleHeaderConverter;
import org.bson.Document;

/**
 * Runs a Debezium connector, and prints each record as Kafka Connect would write it to a topic.
 *
 * <p>The argument is the connector's config, in JSON. Each line of input is a statement for the
 * database, whose reply is printed too, or "start" to start the connector.
 */
public class Recorder {
    static final ObjectMapper JSON = new ObjectMapper();
    static final JsonConverter KEYS = new JsonConverter(), VALUES = new JsonConverter();
    static Properties config;
    static MongoClient mongo;

    public static void main(String[] arguments) throws Exception {
        config = JSON.readValue(arguments[0], Properties.class);
        KEYS.configure(settings("key.converter."), true);
        VALUES.configure(settings("value.converter."), false);
        var input = new Scanner(System.in, StandardCharsets.UTF_8);
        while (input.hasNextLine()) {
            String line = input.nextLine();
            if (line.equals("start")) {
                var builder = DebeziumEngine.create(Connect.class).using(config);
                new Thread(builder.notifying(event -> printRecord(event.value())).build()).start();
            } else {
                boolean isSql = config.containsKey("database.port");
                print(Map.of("reply", isSql ? askPostgres(line) : askMongo(line)));
            }
        }
        System.exit(0);
    }

    static String askPostgres(String sql) throws Exception {
        String url = "jdbc:postgresql://127.0.0.1:" + config.get("database.port") + "/shop";
        try (var connection = DriverManager.getConnection(url, "postgres", "");
                var statement = connection.createStatement()) {
            boolean hasRows = statement.execute(sql) && statement.getResultSet().next();
            return hasRows ? statement.getResultSet().getString(1) : "null";
        }
    }

    static String askMongo(String command) {
        if (mongo == null) {
            // Until the replica set is initiated, the server does not answer to its name.
            String url = config.getProperty("mongodb.connection.string").split("&replicaSet")[0];
            mongo = MongoClients.create(url);
        }
        String database = command.contains("replSetInitiate") ? "admin" : "shop";
        return mongo.getDatabase(database).runCommand(Document.parse(command)).toJson();
    }

    static void printRecord(SourceRecord record) {
        String topic = record.topic();
        var headers = new LinkedHashMap<String, String>();
        for (var header : record.headers()) {
            byte[] content = new SimpleHeaderConverter()
                    .fromConnectHeader(topic, header.key(), header.schema(), header.value());
            headers.put(header.key(), text(content));
        }
        var line = new LinkedHashMap<String, Object>();
        line.put("topic", topic);
        line.put("key", text(KEYS.fromConnectData(topic, record.keySchema(), record.key())));
        line.put("value", text(VALUES.fromConnectData(topic, record.valueSchema(), record.value())));
        line.put("headers", headers);
        print(line);
    }

    static Map<String, String> settings(String prefix) {
        var settings = new HashMap<String, String>();
        for (String name : config.stringPropertyNames()) {
            if (name.startsWith(prefix)) {
                settings.put(name.substring(prefix.length()), config.getProperty(name));
            }
        }
        return settings;
    }

    static String text(byte[] bytes) {
        return bytes == null ? null : new String(bytes, StandardCharsets.UTF_8);
    }

    static void print(Map<String, ?> line) {
        System.out.println(JSON.valueToTree(line));
    }
}
