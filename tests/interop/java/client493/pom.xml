<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>io.graymq.interop</groupId>
    <artifactId>interop</artifactId>
    <version>0</version>
  </parent>

  <artifactId>client493</artifactId>
  <description>The Java kit on rocketmq-client 4.9.3, which signs fewer header fields than later versions.</description>

  <dependencies>
    <dependency>
      <groupId>io.graymq</groupId>
      <artifactId>graymq-kit</artifactId>
    </dependency>
    <dependency>
      <groupId>org.apache.rocketmq</groupId>
      <artifactId>rocketmq-client</artifactId>
      <version>4.9.3</version>
    </dependency>
    <dependency>
      <groupId>org.apache.rocketmq</groupId>
      <artifactId>rocketmq-acl</artifactId>
      <version>4.9.3</version>
    </dependency>
  </dependencies>
</project>
