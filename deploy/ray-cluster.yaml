# A CPU head and up to four GPU workers on AWS, for `ray up`. docs/clusters.md has the steps.
# Replace the values in capitals.
cluster_name: adaptlam
max_workers: 4
idle_timeout_minutes: 10

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: REGISTRY/adaptlam:0.2.0
  container_name: adaptlam
  run_options: [--ulimit nofile=65536:65536]

# `ray up` adds this machine's ~/.ray/auth_token, making one if need be, for every node.
file_mounts: {}

head_node_type: head
available_node_types:
  head:
    # No trial runs here, which leaves the cores to the service and the jobs' drivers.
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.2xlarge
      ImageId: AMI_WITH_DOCKER_AND_NVIDIA_DRIVER
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150}
      # Its role needs head-policy.json. Ray's default role cannot give workers their profile.
      IamInstanceProfile: {Name: HEAD_PROFILE}
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g5.2xlarge
      ImageId: AMI_WITH_DOCKER_AND_NVIDIA_DRIVER
      BlockDeviceMappings: *disk
      # Its role, WORKER_ROLE, needs worker-policy.json.
      IamInstanceProfile: {Name: WORKER_PROFILE}

# The image has everything.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
