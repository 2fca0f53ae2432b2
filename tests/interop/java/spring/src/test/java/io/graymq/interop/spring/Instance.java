package io.graymq.interop.spring;

import io.graymq.interop.Graymq;
import io.graymq.interop.Lane;
import java.util.ArrayList;
import java.util.List;
import org.apache.rocketmq.spring.core.RocketMQTemplate;
import org.apache.rocketmq.spring.support.DefaultRocketMQListenerContainer;
import org.springframework.boot.SpringApplication;
import org.springframework.context.ConfigurableApplicationContext;

/** A running {@link Shop}. Its listener's records can be read after it has stopped. */
record Instance(ConfigurableApplicationContext context, Shop.Billing billing) implements AutoCloseable {
    /** The lock of the tests that start applications. Spring Boot cannot set up its logging twice at once. */
    static final String LOGGING = "Spring Boot's logging";

    /** Returns when the broker lists the instance as a member. */
    static Instance start(Graymq graymq, Lane lane, String... properties) {
        List<String> arguments = new ArrayList<>(List.of("--rocketmq.name-server=" + graymq.nameServer(lane),
            "--rocketmq.producer.group=checkout", "--rocketmq.producer.send-message-timeout=15000",
            "--spring.main.banner-mode=off", "--logging.level.root=error"));
        arguments.addAll(List.of(properties));
        ConfigurableApplicationContext context = SpringApplication.run(Shop.class, arguments.toArray(String[]::new));
        graymq.awaitMember(Shop.GROUP,
            context.getBean(DefaultRocketMQListenerContainer.class).getConsumer().buildMQClientId());
        return new Instance(context, context.getBean(Shop.Billing.class));
    }

    RocketMQTemplate template() {
        return context.getBean(RocketMQTemplate.class);
    }

    @Override
    public void close() {
        context.close();
    }
}
