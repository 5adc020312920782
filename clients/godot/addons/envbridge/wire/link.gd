extends RefCounted
## One connection on the tcp lane: TLS, the preamble, then length-prefixed frames.

enum State { CONNECTING, SECURING, GREETING, OPEN, CLOSED }

const Faults := preload("faults.gd")
const Route := preload("route.gd")

const _MAGIC := "ENVBRDG1"
const _PREAMBLE_BYTES := 11
const _HEADER_BYTES := 8
const _REFUSED := 2
const _TLS_HINT := "check the port (gRPC has its own), and that both ends or neither use TLS"

var state := State.CONNECTING
## Why it closed.
var problem := ""
## Whether dialling again would be no use.
var was_refused := false
var max_frame_bytes := 1 << 20
## Those that the trainer accepted.
var capabilities := PackedInt64Array()
## The two parts of the latest frame that was received.
var message := PackedByteArray()
var attachment := PackedByteArray()

var _route: Route
var _tcp := StreamPeerTCP.new()
var _tls: StreamPeerTLS
var _stream: StreamPeer = _tcp
var _inbox := PackedByteArray()


func _init(route: Route) -> void:
	_route = route
	var ip := IP.resolve_hostname(route.host, IP.TYPE_IPV6 if ":" in route.host else IP.TYPE_IPV4)
	if not ip.is_valid_ip_address():
		close("the host's name is not known")
	elif _tcp.connect_to_host(ip, route.port) != OK:
		close("nothing answers there")


## Moves the handshake on as far as it will go now.
func shake_hands() -> void:
	if state == State.CONNECTING:
		_finish_connecting()
	if state == State.SECURING:
		_finish_securing()
	if state == State.GREETING:
		_read_preamble()


## Takes the next frame, and returns whether it had all come. With `may_wait` it sleeps in the kernel until it has,
## or until the connection ends.
func receive(may_wait := false) -> bool:
	if not (_await(_HEADER_BYTES) if may_wait else _fill(_HEADER_BYTES)):
		return false
	var message_end := _HEADER_BYTES + _inbox.decode_u32(0)
	var end := message_end + _inbox.decode_u32(4)
	if end - _HEADER_BYTES > max_frame_bytes:
		refuse("the trainer sent a frame of %d bytes, past the limit of %d" % [end, max_frame_bytes])
		return false
	if not (_await(end) if may_wait else _fill(end)):
		return false
	message = _inbox.slice(_HEADER_BYTES, message_end)
	attachment = _inbox.slice(message_end, end)
	_inbox = _inbox.slice(end)
	return true


## Whether `receive` may wait. With TLS it would spin.
func can_wait() -> bool:
	return _tls == null


## A failure shows in the next receive, after any last words of the trainer.
func send(sent: PackedByteArray, attached := PackedByteArray()) -> void:
	if state == State.OPEN:
		_stream.put_data(PackedInt32Array([sent.size(), attached.size()]).to_byte_array() + sent + attached)


func close(why: String) -> void:
	if state != State.CLOSED:
		state = State.CLOSED
		problem = why
		if _tls != null:
			_tls.disconnect_from_stream()
		_tcp.disconnect_from_host()


func refuse(why: String) -> void:
	was_refused = true
	close(Faults.printable(why))


func _finish_connecting() -> void:
	_tcp.poll()
	if _tcp.get_status() == StreamPeerTCP.STATUS_CONNECTING:
		return
	if _tcp.get_status() != StreamPeerTCP.STATUS_CONNECTED:
		close("nothing answers there")
		return
	_tcp.set_no_delay(true)
	if _route.tls == null:
		_write_preamble()
		return
	_tls = StreamPeerTLS.new()
	_stream = _tls
	_tls.connect_to_stream(_tcp, _route.tls_name, _route.tls)
	state = State.SECURING


func _finish_securing() -> void:
	if _tls.get_status() == StreamPeerTLS.STATUS_HANDSHAKING:
		_tls.poll()
	if _tls.get_status() == StreamPeerTLS.STATUS_CONNECTED:
		_write_preamble()
	elif _tls.get_status() != StreamPeerTLS.STATUS_HANDSHAKING:
		refuse("TLS failed: the certificate is not trusted for %s, or the trainer has no TLS" % _route.tls_name)


func _write_preamble() -> void:
	var token := _route.token.to_utf8_buffer()
	var preamble := _MAGIC.to_ascii_buffer()
	preamble.resize(_PREAMBLE_BYTES)
	preamble.encode_u8(8, 0)
	preamble.encode_u16(9, token.size())
	_stream.put_data(preamble + token)
	state = State.GREETING


func _read_preamble() -> void:
	if not _fill(_PREAMBLE_BYTES):
		if state == State.CLOSED:
			problem = "the connection closed in the handshake; " + _TLS_HINT
		return
	var end := _PREAMBLE_BYTES + _inbox.decode_u16(9)
	if _inbox.slice(0, 8) != _MAGIC.to_ascii_buffer():
		refuse("the other end does not speak envbridge's tcp lane; " + _TLS_HINT)
	elif not _fill(end):
		return
	elif _inbox[8] == _REFUSED:
		refuse("the trainer refused this simulator: " + _inbox.slice(_PREAMBLE_BYTES, end).get_string_from_utf8())
	else:
		_inbox = _inbox.slice(end)
		state = State.OPEN


## Whether the inbox holds this many bytes, after waiting for them.
func _await(size: int) -> bool:
	if _inbox.size() >= size:
		return true
	var result := _tcp.get_data(size - _inbox.size())
	if result[0] != OK:
		close("the connection was closed")
		return false
	_inbox.append_array(result[1])
	return true


## Whether the inbox holds this many bytes, after reading what has come.
func _fill(size: int) -> bool:
	while _inbox.size() < size:
		if not _poll():
			close("the connection was closed")
			return false
		var available := _stream.get_available_bytes()
		if available <= 0:
			return false
		_inbox.append_array(_stream.get_partial_data(available)[1])
	return true


func _poll() -> bool:
	if _tls == null:
		_tcp.poll()
		return _tcp.get_status() == StreamPeerTCP.STATUS_CONNECTED
	if _tls.get_status() == StreamPeerTLS.STATUS_CONNECTED:
		_tls.poll()
	return _tls.get_status() == StreamPeerTLS.STATUS_CONNECTED
