# A Ray cluster on AWS: a head that runs no stream, and up to eight spot GPU workers that come and
# go with the work. Put your bucket in place of YOUR-BUCKET, then, from the checkout:
#   ray up cluster.yaml
# docs/clusters.md goes on from there.
cluster_name: everlearn
max_workers: 8
upscaling_speed: 8.0
idle_timeout_minutes: 5

# Ray's security group lets in SSH and the cluster's own nodes, and nothing else.
provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  container_name: everlearn
  head_image: rayproject/ray:2.61.0-py311-cpu
  worker_image: rayproject/ray:2.61.0-py311-gpu
  run_options:
    - --ulimit nofile=65536:65536
    - --env EVERLEARN_WORKSPACE=/home/ray/everlearn-runs
    - --env EVERLEARN_STORAGE=s3://YOUR-BUCKET/storage
    - --env MLFLOW_TRACKING_URI=http://127.0.0.1:5000
    - --env MLFLOW_DISABLE_TELEMETRY=true
    - --env MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false
    - --env MLFLOW_MODEL_CATALOG_URI=
    - --env RAY_USAGE_STATS_ENABLED=0
    - "--env RAY_USAGE_STATS_REPORT_URL=disabled:"

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.2xlarge
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g5.2xlarge
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: ray-autoscaler-v1} # the head's, for S3
      BlockDeviceMappings: *disk

file_mounts:
  /home/ray/everlearn: .
rsync_exclude: ["**/.git", "**/.git/**"]
rsync_filter: [.gitignore]

setup_commands:
  - pip install --constraint ~/everlearn/constraints.txt "$HOME/everlearn[s3]"
head_setup_commands: []
worker_setup_commands: []

# The dashboard and MLflow listen on loopback, and are reached through SSH.
head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --object-manager-port=8076 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml
  - >-
    mkdir -p ~/mlflow && cd ~/mlflow &&
    (setsid flock -n lock mlflow server --host 127.0.0.1 --port 5000 --workers 2
    --backend-store-uri sqlite:///mlflow.db --artifacts-destination s3://YOUR-BUCKET/artifacts
    >>server.log 2>&1 </dev/null &)
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076
