apiVersion: db.example.com/v1
kind: Database
metadata:
  name: orders
spec:
  instances: 3
  storage: 10Gi
  backups:
    everyMinutes: 1440
    keep: 7
