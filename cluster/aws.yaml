# An on-demand head and up to 8 spot workers on AWS. `ray up` needs the extra aws, which brings boto3.
# Its roles and its security group come from aws-stack.yaml. See docs/cluster.md.
cluster_name: hybrid-mil
max_workers: 8
idle_timeout_minutes: 3

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # the driver keeps the head to itself
    node_config:
      InstanceType: m6i.xlarge
      ImageId: ami-00000000000000000  # edit both: Ubuntu 24.04 in your region
      SecurityGroupIds: [sg-00000000000000000]  # edit both: the stack's output SecurityGroup
      IamInstanceProfile: {Name: hybrid-mil-head}
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 60}}]
  spot:
    min_workers: 0
    max_workers: 8
    resources: {}
    node_config:
      InstanceType: c6a.4xlarge
      ImageId: ami-00000000000000000
      SecurityGroupIds: [sg-00000000000000000]
      IamInstanceProfile: {Name: hybrid-mil-worker}
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 60}}]
      InstanceMarketOptions: {MarketType: spot}

initialization_commands:
  # The first boot runs apt too, and holds its locks.
  - cloud-init status --wait || true
  - sudo apt-get -o DPkg::Lock::Timeout=600 update -qq && sudo apt-get -o DPkg::Lock::Timeout=600 install -y -qq python3-venv rsync

file_mounts:
  ~/hybrid-mil-wheel: ./dist  # from `make wheel`; run `ray up` in the repository's root

setup_commands:
  - test -d ~/hybrid-mil-env || python3 -m venv ~/hybrid-mil-env
  # At the top, as .bashrc often returns early. `ray submit` needs this python and this ray.
  - touch ~/.bashrc && (grep -q hybrid-mil-env ~/.bashrc || (echo 'export PATH=~/hybrid-mil-env/bin:$PATH' | cat - ~/.bashrc > ~/.bashrc.new && mv ~/.bashrc.new ~/.bashrc))
  # The usual torch brings several GB of GPU libraries. Remove this line for nodes with a GPU.
  - ~/hybrid-mil-env/bin/python -m pip install --quiet --no-deps torch --index-url https://download.pytorch.org/whl/cpu -c ~/hybrid-mil-wheel/constraints.txt
  - ~/hybrid-mil-env/bin/python -m pip install --quiet "$(ls ~/hybrid-mil-wheel/*.whl)[aws]" -c ~/hybrid-mil-wheel/constraints.txt
  # The version number can stay while the code changes.
  - ~/hybrid-mil-env/bin/python -m pip install --quiet --force-reinstall --no-deps ~/hybrid-mil-wheel/*.whl

head_setup_commands: []

head_start_ray_commands:
  - ray stop
  - ulimit -n 65536; RAY_AUTH_MODE=token ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; RAY_AUTH_MODE=token ray start --address=$RAY_HEAD_IP:6379
