package io.graymq.interop.kafka;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Map;
import java.util.concurrent.CompletionException;
import java.util.concurrent.Semaphore;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.kafka.KafkaException;
import org.springframework.kafka.annotation.EnableKafka;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.config.ConcurrentKafkaListenerContainerFactory;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.KafkaTemplate;

/** A Spring service that knows nothing of lanes. go/internal/rig/service.go describes its arguments and commands. */
@EnableKafka
@Configuration(proxyBeanMethods = false)
public class Service {
    private final Semaphore working = new Semaphore(1);
    private final KafkaTemplate<String, String> template = new KafkaTemplate<>(new DefaultKafkaProducerFactory<>(
        Map.of("bootstrap.servers", System.getProperty("address")), new StringSerializer(), new StringSerializer()));

    public static void main(String[] arguments) {
        System.setProperty("address", arguments[0]);
        System.setProperty("name", arguments[1]);
        try (var context = new AnnotationConfigApplicationContext(Service.class)) {
            Service service = context.getBean(Service.class);
            new BufferedReader(new InputStreamReader(System.in, UTF_8)).lines()
                .forEach(line -> System.out.println(service.obey(line.split(" "))));
            System.exit(0);
        }
    }

    @Bean
    ConcurrentKafkaListenerContainerFactory<String, String> kafkaListenerContainerFactory() {
        Map<String, Object> settings = Map.of("bootstrap.servers", System.getProperty("address"),
            "auto.offset.reset", "earliest", "heartbeat.interval.ms", 500, "session.timeout.ms", 10_000);
        var factory = new ConcurrentKafkaListenerContainerFactory<String, String>();
        factory.setConsumerFactory(
            new DefaultKafkaConsumerFactory<>(settings, new StringDeserializer(), new StringDeserializer()));
        return factory;
    }

    @KafkaListener(topics = "${name}", groupId = "${name}")
    void receive(String body) {
        working.acquireUninterruptibly();
        System.out.println("got " + body);
        working.release();
    }

    private String obey(String[] words) {
        if (words[0].equals("stall")) {
            working.acquireUninterruptibly();
            return "stalled now";
        }
        // The body is also the key, which spreads the records over the partitions.
        var record = new ProducerRecord<>(System.getProperty("name"), words[1], words[1]);
        if (words.length > 2) {
            record.headers().add("grayFlag", words[2].getBytes(UTF_8));
        }
        try {
            template.send(record).join();
            return "confirmed " + words[1];
        } catch (CompletionException | KafkaException e) {
            System.err.println(e);
            return "failed " + words[1];
        }
    }
}
