"""The speed of each interface, beside a river forest that does the same job."""
