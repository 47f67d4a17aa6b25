upstream: [http://10.0.0.1:3000, http://10.0.0.2:3000]
