"""What an eval calls: functions, agents of other frameworks, models and live services."""
