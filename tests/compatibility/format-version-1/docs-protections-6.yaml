retry_config: {attempts: 5, resume: true}
