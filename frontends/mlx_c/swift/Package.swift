// swift-tools-version: 5.9
// Cmlx, the module on which mlx-swift stands, from one level of Treadle's libmlxc.

import PackageDescription

let libraries = Context.packageDirectory + "/../../..@folder@"

let package = Package(
    name: "Cmlx",
    products: [.library(name: "Cmlx", targets: ["CmlxLinking"])],
    targets: [
        .systemLibrary(name: "Cmlx"),
        // A system library can take flags only from pkg-config, and no run-time path even so.
        .target(
            name: "CmlxLinking",
            dependencies: ["Cmlx"],
            linkerSettings: [
                .unsafeFlags(["-L", libraries, "-Xlinker", "-rpath", "-Xlinker", libraries]),
                .linkedLibrary("mlxc"),
            ]
        ),
    ]
)
