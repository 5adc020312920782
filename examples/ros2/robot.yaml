name: Differential drive
rate: 10                # steps a second
action_timeout: 0.5     # then the safe stop is sent
max_episode_seconds: 10
hardware: false

observations:
  scan: {topic: /scan, type: sensor_msgs/msg/LaserScan, fields: [ranges], clip: [0, 2.5]}
  goal: {topic: /goal, type: geometry_msgs/msg/PointStamped, fields: [point.x, point.y]}

action:
  topic: /cmd_vel
  type: geometry_msgs/msg/Twist
  fields: {linear.x: [-0.5, 0.5], angular.z: [-2, 2]}

reward: {topic: /reward, type: std_msgs/msg/Float32}
terminated: {topic: /done, type: std_msgs/msg/Bool}
reset: {service: /reset, type: std_srvs/srv/Trigger}
safe_stop: {topic: /cmd_vel, type: geometry_msgs/msg/Twist}
