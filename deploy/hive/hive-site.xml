<?xml version="1.0" encoding="UTF-8"?>
<!--
  Sends Hive's statements to the MetricsD agent on the same machine.
  Copy metricsd-hooks.jar to $HIVE_HOME/lib, and add these properties to conf/hive-site.xml.
-->
<configuration>
  <property>
    <name>hive.query.lifetime.hooks</name>
    <value>metricsd.hive.QueryHook</value>
  </property>
  <!-- Makes Hive record which columns a query reads. -->
  <property>
    <name>hive.stats.collect.scancols</name>
    <value>true</value>
  </property>
  <property>
    <name>metricsd.url</name>
    <value>http://127.0.0.1:7400</value>
  </property>
</configuration>
