package io.graymq.kit.junit;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Inherited;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;

/**
 * Gives a {@code SpringBootTest} its own broker, and a {@link GraymqServer} bean that controls it.
 *
 * <p>It points RocketMQ's starter, the starter for the gRPC SDK, and Spring Cloud Stream's binder at that broker. The
 * broker lives as long as the application context, so classes that share a context share a broker.
 */
@Documented
@Inherited
@Retention(RetentionPolicy.RUNTIME)
@Target(ElementType.TYPE)
public @interface AutoConfigureGraymq {
    /**
     * The topics to declare.
     *
     * @return each as {@code NAME} or {@code NAME:QUEUES}
     */
    String[] topics() default {};

    /**
     * The consumer groups to declare, which spares their clients a 30 s wait for their first retry.
     *
     * @return their names
     */
    String[] groups() default {};

    /**
     * The groups to declare whose gRPC consumers get each message group in order.
     *
     * @return their names
     */
    String[] fifoGroups() default {};

    /**
     * Keys of {@code broker.conf}.
     *
     * @return each as {@code KEY=VALUE}
     */
    String[] settings() default {};

    /**
     * The lane that the application is in.
     *
     * @return any lane
     */
    String lane() default GraymqServer.NORMAL;
}
