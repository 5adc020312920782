"""What stands between a fleet and a learner: who acts for whom, and rows turned into steps."""
