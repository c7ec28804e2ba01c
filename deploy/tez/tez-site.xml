<?xml version="1.0" encoding="UTF-8"?>
<!--
  Sends the counters of Tez's DAGs, vertices and tasks to the MetricsD agent.
  Add metricsd-hooks.jar to tez.aux.uris, and these properties to tez-site.xml.
-->
<configuration>
  <property>
    <name>tez.history.logging.service.class</name>
    <value>metricsd.tez.HistoryLogger</value>
  </property>
  <!-- The class that the property above named before. It still gets every event. -->
  <property>
    <name>metricsd.tez.history-logger</name>
    <value>org.apache.tez.dag.history.logging.impl.SimpleHistoryLoggingService</value>
  </property>
  <!-- On YARN, Tez's master runs on a worker: name the master node's agent, and add metricsd.token-file. -->
  <property>
    <name>metricsd.url</name>
    <value>http://127.0.0.1:7400</value>
  </property>
</configuration>
