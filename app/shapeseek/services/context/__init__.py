"""The contexts that services run in, and the lookups and serializers that they share."""
