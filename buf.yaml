version: v2
modules:
  - path: proto
lint:
  use: [STANDARD]
  # Calls that answer with a whole resource return it bare, which reads better as JSON.
  except: [RPC_RESPONSE_STANDARD_NAME, RPC_REQUEST_RESPONSE_UNIQUE]
