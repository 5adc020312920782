extends RefCounted
## Where and how to dial. What is in the environment overrides the inspector.

const Faults := preload("faults.gd")

const _ADDRESS := "^(?:tcp://)?(?:\\[([0-9a-fA-F:.]+)\\]|([^\\s:/@]+)):([1-9]\\d{0,4})$"
const _MAX_TOKEN_LENGTH := 1024

var address: String
var host: String
var port: int
var token: String
## Null for no TLS.
var tls: TLSOptions
var tls_name: String


func _init(given_address: String, given_token: String, use_tls: bool, trusted: String, given_name: String) -> void:
	_parse(_variable("ENVBRIDGE_TCP_ADDRESS", given_address))
	token = _variable("ENVBRIDGE_TOKEN", given_token)
	if token.length() > _MAX_TOKEN_LENGTH:
		Faults.report("a token must be at most %d characters" % _MAX_TOKEN_LENGTH)
	tls_name = _variable("ENVBRIDGE_TLS_NAME", given_name if given_name else host)
	trusted = _variable("ENVBRIDGE_TLS_CA", trusted)
	if trusted:
		var certificates := X509Certificate.new()
		if certificates.load(trusted) != OK:
			Faults.report("cannot read the TLS certificates in " + trusted)
		tls = TLSOptions.client(certificates)
	elif use_tls:
		tls = TLSOptions.client()


## The number that a trainer's launcher gave this process, or -1 if it was started by hand.
static func launch_index() -> int:
	return _variable("ENVBRIDGE_INDEX", "-1").to_int()


func _parse(text: String) -> void:
	address = text
	var parts := RegEx.create_from_string(_ADDRESS).search(text)
	if parts == null or parts.get_string(3).to_int() > 65535:
		Faults.report('"%s" is not an address; write HOST:PORT, such as 127.0.0.1:9631' % text)
		return
	host = parts.get_string(1) + parts.get_string(2)
	port = parts.get_string(3).to_int()


static func _variable(name: String, otherwise: String) -> String:
	var value := OS.get_environment(name).strip_edges()
	return value if value else otherwise.strip_edges()
