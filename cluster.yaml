# A Ray cluster on AWS: a head that runs no stream, and up to eight spot GPU workers that start and
# stop on demand. It needs your bucket in place of YOUR-BUCKET, and the roles in
# cluster-roles.yaml. docs/clusters.md has the steps.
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

# The workers need no CUDA image: PyTorch brings its own CUDA libraries, and `--gpus` adds the
# host's driver. Ray's autoscaler fails on a `worker_image` unless `image` is set too.
docker:
  container_name: everlearn
  image: rayproject/ray:2.61.0-py311-cpu
  worker_run_options: [--gpus all]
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
      IamInstanceProfile: {Name: everlearn-head}
      # EC2 looks up AWS's current Deep Learning Base AMI for the region. It has Docker, NVIDIA's
      # container toolkit and a driver for CUDA 13 (580 or later), which Ray's default image lacks.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1 # the root device of Ubuntu images
          Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g5.2xlarge
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: everlearn-worker}
      ImageId: *image
      BlockDeviceMappings: *disk

file_mounts:
  /home/ray/everlearn: .
rsync_exclude: ["**/.git", "**/.git/**"]
rsync_filter: [.gitignore]

# Files of an earlier build would be installed too, so the head's code would differ from the workers'.
setup_commands:
  - rm -rf ~/everlearn/build
  - pip install --constraint ~/everlearn/constraints.txt "$HOME/everlearn[s3]"
head_setup_commands: []
worker_setup_commands: []

# The dashboard and MLflow listen on loopback, and are reached through SSH.
head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --object-manager-port=8076 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats
  - >-
    mkdir -p ~/mlflow && cd ~/mlflow &&
    (setsid flock -n lock mlflow server --host 127.0.0.1 --port 5000 --workers 2
    --backend-store-uri sqlite:///mlflow.db --artifacts-destination s3://YOUR-BUCKET/artifacts
    >>server.log 2>&1 </dev/null &)
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076
