"""Which stored runs and acceptances make an eval's reference. `regression` has the rule, and this its inputs."""
