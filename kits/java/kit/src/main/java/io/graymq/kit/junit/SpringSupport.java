package io.graymq.kit.junit;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.springframework.beans.factory.support.DefaultSingletonBeanRegistry;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.core.env.MapPropertySource;
import org.springframework.test.context.ContextConfigurationAttributes;
import org.springframework.test.context.ContextCustomizer;
import org.springframework.test.context.ContextCustomizerFactory;
import org.springframework.test.context.MergedContextConfiguration;
import org.springframework.test.context.TestContextAnnotationUtils;

/** Carries out {@link AutoConfigureGraymq}. Spring finds this class in {@code META-INF/spring.factories}. */
final class SpringSupport implements ContextCustomizerFactory {
    private static final String NAME = "graymq";

    @Override
    public ContextCustomizer createContextCustomizer(Class<?> test, List<ContextConfigurationAttributes> attributes) {
        AutoConfigureGraymq wanted = TestContextAnnotationUtils.findMergedAnnotation(test, AutoConfigureGraymq.class);
        return wanted == null ? null : new Customizer(wanted);
    }

    /** Spring reuses a context for tests whose customizers are equal. */
    private static final class Customizer implements ContextCustomizer {
        private final AutoConfigureGraymq wanted;

        Customizer(AutoConfigureGraymq wanted) {
            this.wanted = wanted;
        }

        @Override
        public void customizeContext(ConfigurableApplicationContext context, MergedContextConfiguration merged) {
            List<String> flags = new ArrayList<>();
            addFlags(flags, "topic", wanted.topics());
            addFlags(flags, "group", wanted.groups());
            addFlags(flags, "fifo-group", wanted.fifoGroups());
            addFlags(flags, "set", wanted.settings());
            if (!GraymqServer.NORMAL.equals(wanted.lane()) && !"gray".equals(wanted.lane())) {
                addFlags(flags, "lane", wanted.lane() + "=0:0");
            }
            GraymqServer server = new GraymqServer(Binary::find, flags, GraymqServer.DEFAULT_TIMEOUT);
            DefaultSingletonBeanRegistry beans = (DefaultSingletonBeanRegistry) context.getBeanFactory();
            beans.registerSingleton(NAME, server);
            // It is registered first, so it is stopped after the application's clients.
            beans.registerDisposableBean(NAME, server::stop);

            Map<String, Object> properties = server.springProperties(wanted.lane());
            properties.putAll(server.springGrpcProperties(wanted.lane()));
            context.getEnvironment().getPropertySources().addFirst(new MapPropertySource(NAME, properties));
        }

        private static void addFlags(List<String> flags, String name, String... values) {
            for (String value : values) {
                flags.add("--" + name + "=" + value);
            }
        }

        @Override
        public boolean equals(Object other) {
            return other instanceof Customizer && wanted.equals(((Customizer) other).wanted);
        }

        @Override
        public int hashCode() {
            return wanted.hashCode();
        }
    }
}
