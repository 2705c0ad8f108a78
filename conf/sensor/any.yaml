# Nothing is assumed of the channels, so everyone must wear the sensor as in training.
name: any
_target_: gesturezoo.data.sensors.base.Sensor
