<?xml version="1.0" encoding="UTF-8"?>
<!-- A client can discover a service before the service discovers the client. By default Fast DDS
     then drops the response after 0.1 s, which would hang a test on a loaded machine. -->
<profiles xmlns="http://www.eprosima.com">
  <data_writer profile_name="service">
    <qos>
      <reliability>
        <kind>RELIABLE</kind>
        <max_blocking_time><sec>30</sec></max_blocking_time>
      </reliability>
    </qos>
    <historyMemoryPolicy>PREALLOCATED_WITH_REALLOC</historyMemoryPolicy>
  </data_writer>
</profiles>
