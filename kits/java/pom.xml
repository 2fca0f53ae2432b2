<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <groupId>io.graymq</groupId>
  <artifactId>graymq-java</artifactId>
  <version>0.1.0</version>
  <packaging>pom</packaging>
  <description>Builds both jars. Neither depends on this file.</description>

  <modules>
    <module>kit</module>
    <module>test</module>
  </modules>
</project>
