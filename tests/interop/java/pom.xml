<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <groupId>io.graymq.interop</groupId>
  <artifactId>interop</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <description>The Java suites. Start them with ../run, which sets GRAYMQ_BIN.</description>

  <modules>
    <module>../../../kits/java/kit</module>
    <module>harness</module>
    <module>client4</module>
    <module>client493</module>
    <module>client5</module>
    <module>spring</module>
    <module>binder</module>
    <module>grpc</module>
    <module>spring-grpc</module>
    <module>amqp</module>
    <module>kafka</module>
    <module>benchmark</module>
    <module>cluster</module>
    <module>apache4</module>
  </modules>

  <properties>
    <maven.compiler.release>17</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <!-- Takes the place of the home and temporary folders, where clients put their logs and offsets. -->
    <interop.scratch>${project.build.directory}</interop.scratch>
  </properties>

  <dependencyManagement>
    <dependencies>
      <dependency>
        <groupId>org.junit</groupId>
        <artifactId>junit-bom</artifactId>
        <version>5.14.5</version>
        <type>pom</type>
        <scope>import</scope>
      </dependency>
      <dependency>
        <groupId>io.graymq</groupId>
        <artifactId>graymq-kit</artifactId>
        <version>0.1.0</version>
      </dependency>
      <dependency>
        <groupId>io.graymq.interop</groupId>
        <artifactId>harness</artifactId>
        <version>${project.version}</version>
      </dependency>
    </dependencies>
  </dependencyManagement>

  <dependencies>
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter</artifactId>
    </dependency>
    <dependency>
      <groupId>org.assertj</groupId>
      <artifactId>assertj-core</artifactId>
      <version>3.27.7</version>
    </dependency>
    <dependency>
      <groupId>org.awaitility</groupId>
      <artifactId>awaitility</artifactId>
      <version>4.3.0</version>
    </dependency>
  </dependencies>

  <build>
    <pluginManagement>
      <plugins>
        <plugin>
          <artifactId>maven-resources-plugin</artifactId>
          <version>3.3.1</version>
        </plugin>
        <plugin>
          <artifactId>maven-compiler-plugin</artifactId>
          <version>3.14.1</version>
          <configuration>
            <proc>none</proc>
            <compilerArgs>
              <arg>-Xlint:all</arg>
              <arg>-Werror</arg>
            </compilerArgs>
          </configuration>
        </plugin>
        <plugin>
          <artifactId>maven-surefire-plugin</artifactId>
          <version>3.5.4</version>
          <configuration>
            <argLine>
              -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xmx1g
              "-Duser.home=${interop.scratch}" "-Djava.io.tmpdir=${interop.scratch}"
            </argLine>
            <failIfNoTests>true</failIfNoTests>
            <trimStackTrace>true</trimStackTrace>
            <properties>
              <!-- Each test has its own broker and mostly waits, so many run at once. -->
              <configurationParameters>
                junit.jupiter.execution.parallel.enabled = true
                junit.jupiter.execution.parallel.mode.default = concurrent
                junit.jupiter.execution.parallel.config.strategy = fixed
                junit.jupiter.execution.parallel.config.fixed.parallelism = 10
                junit.jupiter.execution.parallel.config.fixed.max-pool-size = 10
                junit.jupiter.execution.timeout.default = 3 m
                junit.jupiter.tempdir.cleanup.mode.default = on_success
              </configurationParameters>
            </properties>
          </configuration>
        </plugin>
        <plugin>
          <artifactId>maven-checkstyle-plugin</artifactId>
          <version>3.6.0</version>
          <dependencies>
            <dependency>
              <groupId>com.puppycrawl.tools</groupId>
              <artifactId>checkstyle</artifactId>
              <version>12.3.1</version>
            </dependency>
          </dependencies>
          <configuration>
            <configLocation>checkstyle.xml</configLocation>
            <sourceDirectories>
              <directory>${project.basedir}</directory>
              <directory>${project.basedir}/../../../kits/java/kit/src</directory>
              <directory>${project.basedir}/../../../kits/examples/java/src</directory>
              <directory>${project.basedir}/../../../benches/java/src</directory>
            </sourceDirectories>
            <includeResources>false</includeResources>
            <includeTestResources>false</includeTestResources>
          </configuration>
        </plugin>
      </plugins>
    </pluginManagement>
  </build>
</project>
