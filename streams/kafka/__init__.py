"""The Kafka driver. Only `worker` and `transport` import Faust."""
