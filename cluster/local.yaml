# Machines of your own. Each needs sshd, rsync and Python 3.11. See docs/cluster.md.
cluster_name: hybrid-mil

provider:
  type: local
  head_ip: 192.0.2.10  # edit these three addresses and the two lines under auth
  worker_ips: [192.0.2.11, 192.0.2.12]

auth:
  ssh_user: researcher
  ssh_private_key: ~/.ssh/hybrid-mil  # `ray up` copies it to the head, so make one just for this

file_mounts:
  ~/hybrid-mil-wheel: ./dist  # from `make wheel`; run `ray up` in the repository's root

setup_commands:
  - test -d ~/hybrid-mil-env || python3 -m venv ~/hybrid-mil-env
  # At the top, as .bashrc often returns early. `ray submit` needs this python and this ray.
  - touch ~/.bashrc && (grep -q hybrid-mil-env ~/.bashrc || (echo 'export PATH=~/hybrid-mil-env/bin:$PATH' | cat - ~/.bashrc > ~/.bashrc.new && mv ~/.bashrc.new ~/.bashrc))
  - ~/hybrid-mil-env/bin/python -m pip install --quiet "$(ls ~/hybrid-mil-wheel/*.whl)[cluster]" -c ~/hybrid-mil-wheel/constraints.txt
  # The version number can stay while the code changes.
  - ~/hybrid-mil-env/bin/python -m pip install --quiet --force-reinstall --no-deps ~/hybrid-mil-wheel/*.whl

head_start_ray_commands:
  - ray stop
  # Under the newer autoscaler, the workers of this provider never join.
  - RAY_AUTH_MODE=token RAY_enable_autoscaler_v2=0 ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - RAY_AUTH_MODE=token ray start --address=$RAY_HEAD_IP:6379
