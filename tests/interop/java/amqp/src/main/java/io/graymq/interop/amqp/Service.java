package io.graymq.interop.amqp;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.concurrent.Semaphore;
import org.springframework.amqp.AmqpException;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;
import org.springframework.amqp.rabbit.core.RabbitAdmin;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.listener.SimpleMessageListenerContainer;

/** A Spring service that knows nothing of lanes. go/internal/rig/service.go describes its arguments and commands. */
public final class Service {
    private static final long CONFIRM_MILLIS = 30_000;

    private final String queue;
    private final RabbitTemplate template;
    private final Semaphore working = new Semaphore(1);

    private Service(String address, String queue) {
        this.queue = queue;
        CachingConnectionFactory connections = new CachingConnectionFactory();
        connections.setAddresses(address);
        connections.setPublisherConfirmType(CachingConnectionFactory.ConfirmType.SIMPLE);
        template = new RabbitTemplate(connections);
        new RabbitAdmin(connections).declareQueue(new Queue(queue));

        SimpleMessageListenerContainer container = new SimpleMessageListenerContainer(connections);
        container.setQueueNames(queue);
        container.setRecoveryInterval(200);
        container.setMessageListener(this::receive);
        container.start();
    }

    public static void main(String[] arguments) {
        Service service = new Service(arguments[0], arguments[1]);
        new BufferedReader(new InputStreamReader(System.in, UTF_8)).lines()
            .forEach(line -> System.out.println(service.obey(line.split(" "))));
        System.exit(0);
    }

    private void receive(Message message) {
        working.acquireUninterruptibly();
        String event = message.getMessageProperties().isRedelivered() ? "again " : "got ";
        System.out.println(event + new String(message.getBody(), UTF_8));
        working.release();
    }

    private String obey(String[] words) {
        if (words[0].equals("stall")) {
            working.acquireUninterruptibly();
            return "stalled now";
        }
        Message message = new Message(words[1].getBytes(UTF_8));
        if (words.length > 2) {
            message.getMessageProperties().setHeader("grayFlag", words[2]);
        }
        try {
            return template.invoke(operations -> {
                operations.send(queue, message);
                operations.waitForConfirmsOrDie(CONFIRM_MILLIS);
                return "confirmed " + words[1];
            });
        } catch (AmqpException | IllegalStateException e) {
            System.err.println(e);
            return "failed " + words[1];
        }
    }
}
