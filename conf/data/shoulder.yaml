# @package _global_
# Bundled: seven shoulder exercises by ten people, from a smart watch (Burns et al. 2018).
defaults:
  - override /sensor: imu

data:
  name: shoulder
  _target_: gesturezoo.data.store.shoulder
