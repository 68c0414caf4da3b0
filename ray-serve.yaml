# serve run ray-serve.yaml
http_options:
  host: &host 127.0.0.1 # any other address needs WEBNN_TOKEN
  port: 8000

applications:
  - name: webnn
    import_path: webnn_server.app.service.ray_serve:build
    # Settings as for `webnn-server serve`, with _ for -. WEBNN_* variables work too.
    args:
      host: *host
      # gpus: 2 # one replica for each, which waits for its GPU. Default: those that Ray has at the start
      # store: s3://BUCKET/PREFIX
    deployments:
      - name: replica
        # num_replicas: 2 # default: one for each GPU, or one if there is none
        logging_config:
          enable_access_log: false # the server logs its requests itself
