#!/bin/sh
# Runs one real Apache Kafka node on loopback, in the foreground. It needs Java 17 or newer, and Maven the first time.
#
#   scripts/kafka.sh [PORT [FOLDER [SETTING=VALUE]...]]   the controller takes PORT + 100
#   scripts/kafka.sh --fetch                              only download, and print where to
#
# FOLDER keeps the topics between runs. The settings are added to the broker's own, and override them.
set -eu

version=4.1.0
cache=${XDG_CACHE_HOME:-$HOME/.cache}/turfwatch
jars=$cache/kafka-$version

need() {
    command -v "$1" >/dev/null || { echo "kafka.sh: $1 is not installed" >&2; exit 1; }
}

need java
if [ ! -d "$jars" ]; then
    need mvn
    mkdir -p "$cache"
    part=$(mktemp -d "$jars.XXXXXX")
    trap 'rm -rf "$part"' EXIT
    cat >"$part/pom.xml" <<POM
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>turfwatch</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>$version</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>
POM
    echo "kafka.sh: fetching Apache Kafka $version into $jars" >&2
    mvn --batch-mode --quiet --file "$part/pom.xml" dependency:copy-dependencies -DoutputDirectory="$part/jars" >&2
    [ -d "$jars" ] || mv "$part/jars" "$jars"
    rm -rf "$part"
fi
[ "${1:-}" = --fetch ] && exec echo "$jars"

port=${1:-9092}
folder=${2:-$cache/kafka-data-$port}
shift $(($# < 2 ? $# : 2))
mkdir -p "$folder"
cat >"$folder/server.properties" <<SETTINGS
process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$((port + 100))
controller.listener.names=CONTROLLER
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL
controller.quorum.voters=1@127.0.0.1:$((port + 100))
log.dirs=$folder/logs
auto.create.topics.enable=false
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
group.initial.rebalance.delay.ms=0
log.cleaner.dedupe.buffer.size=16777216
SETTINGS
printf '%s\n' "$@" >>"$folder/server.properties"

set -- java -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -cp "$jars/*"
if [ ! -f "$folder/logs/meta.properties" ]; then
    "$@" kafka.tools.StorageTool format --cluster-id dHVyZndhdGNoLWxvY2FsMQ --config "$folder/server.properties" >&2
fi
echo "kafka.sh: starting Apache Kafka $version on 127.0.0.1:$port" >&2
exec "$@" kafka.Kafka "$folder/server.properties"
