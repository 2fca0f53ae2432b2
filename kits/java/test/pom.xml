<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <groupId>io.graymq</groupId>
  <artifactId>graymq-test</artifactId>
  <version>0.1.0</version>

  <name>graymq for Java tests</name>
  <description>The graymq binaries, with the JUnit extension and the Spring annotation of graymq-kit.</description>
  <licenses>
    <license>
      <name>Apache-2.0</name>
      <url>https://www.apache.org/licenses/LICENSE-2.0</url>
    </license>
  </licenses>

  <properties>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <!-- kits/package fills this folder. -->
    <graymq.binaries>${project.basedir}/../../../target/dist/bin</graymq.binaries>
  </properties>

  <dependencies>
    <dependency>
      <groupId>io.graymq</groupId>
      <artifactId>graymq-kit</artifactId>
      <version>${project.version}</version>
    </dependency>
  </dependencies>

  <build>
    <resources>
      <resource>
        <directory>${graymq.binaries}</directory>
        <targetPath>META-INF/graymq</targetPath>
      </resource>
    </resources>
    <pluginManagement>
      <plugins>
        <plugin>
          <artifactId>maven-resources-plugin</artifactId>
          <version>3.3.1</version>
        </plugin>
        <plugin>
          <artifactId>maven-jar-plugin</artifactId>
          <version>3.4.2</version>
        </plugin>
      </plugins>
    </pluginManagement>
  </build>
</project>
