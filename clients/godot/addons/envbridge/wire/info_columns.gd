extends RefCounted
## Turns a dictionary for each row into the schema's InfoColumns.

const Tensor := preload("tensor.gd")
const Values := preload("values.gd")
const Writer := preload("proto_writer.gd")


static func encode(rows: Array[Dictionary]) -> Array[Writer]:
	var cells_by_path := {}
	for row in rows.size():
		_gather(rows[row], [], row, cells_by_path)
	var columns: Array[Writer] = []
	for path: Array in cells_by_path:
		columns.append(_column(path, cells_by_path[path], rows.size()))
	return columns


static func _gather(info: Dictionary, prefix: Array, row: int, cells_by_path: Dictionary) -> void:
	for key: Variant in info:
		var path := prefix + [str(key)]
		var value: Variant = info[key]
		if value is Dictionary and not value.is_empty() and path.size() < Values.MAX_NESTING:
			_gather(value, path, row, cells_by_path)
		else:
			cells_by_path.get_or_add(path, {})[row] = value


static func _column(path: Array, cells: Dictionary, count: int) -> Writer:
	var column := Writer.new()
	for key: String in path:
		column.text(1, key)
	var dtype := _dtype(cells.values())
	if dtype:
		var numbers := range(count).map(func(row: int) -> Variant: return cells.get(row, 0))
		column.message(2, Tensor.new(dtype, [count], Tensor.pack(dtype, numbers)).inline())
	else:
		for row in count:
			column.message(3, Values.encode(cells.get(row)))
	if cells.size() < count:
		var present := PackedByteArray(range(count).map(func(row: int) -> bool: return row in cells))
		column.message(4, Tensor.new(Tensor.Dtype.BOOL, [count], present).inline())
	return column


## The dtype that holds all of these, or 0 if they are not all numbers.
static func _dtype(cells: Array) -> int:
	var dtype := Tensor.Dtype.BOOL
	for cell: Variant in cells:
		if cell is float:
			dtype = Tensor.Dtype.FLOAT64
		elif cell is int and dtype == Tensor.Dtype.BOOL:
			dtype = Tensor.Dtype.INT64
		elif not (cell is int or cell is bool):
			return 0
	return dtype
