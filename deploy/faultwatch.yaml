# Every key is optional; docs/configuration.md describes them all.
# After a change: faultwatch check --config /etc/faultwatch/faultwatch.yaml

state_dir: /var/lib/faultwatch

#agent_id: substation-north
#timezone: Europe/Oslo
#watch: [/var/spool/faultwatch]

#broker:
#  url: mqtts://broker.example:8883
#  username: faultwatch
#  password_file: /etc/faultwatch/password
#  ca_file: /etc/faultwatch/ca.pem

#metrics:
#  port: 9464

# For faultwatch-bridge.service; see docs/sampled-values.md.
#bridge:
#  interface: eth1

#bays:
#  feeder-*:
#  line-12:
#    station: HILLSIDE 132
#    remote_bay: line-12-far
#    line:
#      length_km: 46.5
#      r1_ohm_per_km: 0.12
#      x1_ohm_per_km: 0.39
#      r0_ohm_per_km: 0.31
#      x0_ohm_per_km: 1.24
