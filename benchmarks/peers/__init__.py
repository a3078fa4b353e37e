"""The learners that Surefoot is measured against. They run in an environment of their own."""
