// RUN: xtac-opt %s --tfl-apply-rewrites='rules=normalisation-centres-once,scale-folds-into-readers,shift-folds-into-readers' | FileCheck %s

// CHECK-LABEL: @normalisation_centres_once(
// CHECK:       tfl.fully_connected{{.*}} tensor<1x3x4x4xf32>
// CHECK:       tfl.mean{{.*}} tensor<1x3x4x1xf32>
// CHECK:       tfl.sub{{.*}} tensor<1x3x4x4xf32>
// CHECK:       tfl.square{{.*}} tensor<1x3x4x4xf32>
// CHECK:       tfl.mean{{.*}} tensor<1x3x4x1xf32>
// CHECK:       tfl.add{{.*}} tensor<1x3x4x1xf32>
// CHECK:       tfl.rsqrt{{.*}} tensor<1x3x4x1xf32>
// CHECK:       tfl.mul{{.*}} tensor<1x3x4x4xf32>
// CHECK:       tfl.mul{{.*}} tensor<1x3x4x4xf32>
// CHECK:       tfl.add{{.*}} tensor<1x3x4x4xf32>
// CHECK-NEXT:  return
func.func @normalisation_centres_once(%arg0: tensor<1x3x4x4xf32>) -> tensor<1x3x4x4xf32> {
  %0 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<4x4xf32>}> : () -> tensor<4x4xf32>
  %1 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<4xf32>}> : () -> tensor<4xf32>
  %2 = "tfl.fully_connected"(%arg0, %0, %1) <{asymmetric_quantize_inputs = false, fused_activation_function = "NONE", keep_num_dims = true, weights_format = "DEFAULT"}> : (tensor<1x3x4x4xf32>, tensor<4x4xf32>, tensor<4xf32>) -> tensor<1x3x4x4xf32>
  %3 = "tfl.pseudo_const"() <{value = dense<-1> : tensor<1xi32>}> : () -> tensor<1xi32>
  %4 = "tfl.mean"(%2, %3) <{keep_dims = true}> : (tensor<1x3x4x4xf32>, tensor<1xi32>) -> tensor<1x3x4x1xf32>
  %5 = tfl.squared_difference(%2, %4) : (tensor<1x3x4x4xf32>, tensor<1x3x4x1xf32>) -> tensor<1x3x4x4xf32>
  %6 = "tfl.pseudo_const"() <{value = dense<-1> : tensor<1xi32>}> : () -> tensor<1xi32>
  %7 = "tfl.mean"(%5, %6) <{keep_dims = true}> : (tensor<1x3x4x4xf32>, tensor<1xi32>) -> tensor<1x3x4x1xf32>
  %8 = "tfl.pseudo_const"() <{value = dense<9.99999974E-6> : tensor<f32>}> : () -> tensor<f32>
  %9 = tfl.add(%7, %8) <{fused_activation_function = "NONE"}> : (tensor<1x3x4x1xf32>, tensor<f32>) -> tensor<1x3x4x1xf32>
  %10 = "tfl.rsqrt"(%9) : (tensor<1x3x4x1xf32>) -> tensor<1x3x4x1xf32>
  %11 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<4xf32>}> : () -> tensor<4xf32>
  %12 = tfl.mul(%10, %11) <{fused_activation_function = "NONE"}> : (tensor<1x3x4x1xf32>, tensor<4xf32>) -> tensor<1x3x4x4xf32>
  %13 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<4xf32>}> : () -> tensor<4xf32>
  %14 = tfl.mul(%4, %12) <{fused_activation_function = "NONE"}> : (tensor<1x3x4x1xf32>, tensor<1x3x4x4xf32>) -> tensor<1x3x4x4xf32>
  %15 = tfl.sub(%13, %14) <{fused_activation_function = "NONE"}> : (tensor<4xf32>, tensor<1x3x4x4xf32>) -> tensor<1x3x4x4xf32>
  %16 = tfl.mul %2, %12 {fused_activation_function = "NONE"} : tensor<1x3x4x4xf32>
  %17 = tfl.add %16, %15 {fused_activation_function = "NONE"} : tensor<1x3x4x4xf32>
  return %17 : tensor<1x3x4x4xf32>
}

// CHECK-LABEL: @scale_folds_into_readers(
// CHECK:       tfl.mean{{.*}} tensor<1x3x4x1xf32>
// CHECK:       tfl.squared_difference{{.*}} tensor<1x3x4x4xf32>
// CHECK:       tfl.mean{{.*}} tensor<1x3x4x1xf32>
// CHECK:       tfl.add{{.*}} tensor<1x3x4x1xf32>
// CHECK:       tfl.rsqrt{{.*}} tensor<1x3x4x1xf32>
// CHECK-NOT:   tfl.mul
// CHECK:       tfl.sub{{.*}} tensor<1x3x4x4xf32>
// CHECK:       tfl.mul{{.*}} tensor<1x3x4x4xf32>
// CHECK:       tfl.fully_connected{{.*}} tensor<1x3x4x4xf32>
// CHECK-NEXT:  return
func.func @scale_folds_into_readers(%arg0: tensor<1x3x4x4xf32>) -> tensor<1x3x4x4xf32> {
  %0 = "tfl.pseudo_const"() <{value = dense<-1> : tensor<1xi32>}> : () -> tensor<1xi32>
  %1 = "tfl.mean"(%arg0, %0) <{keep_dims = true}> : (tensor<1x3x4x4xf32>, tensor<1xi32>) -> tensor<1x3x4x1xf32>
  %2 = tfl.squared_difference(%arg0, %1) : (tensor<1x3x4x4xf32>, tensor<1x3x4x1xf32>) -> tensor<1x3x4x4xf32>
  %3 = "tfl.pseudo_const"() <{value = dense<-1> : tensor<1xi32>}> : () -> tensor<1xi32>
  %4 = "tfl.mean"(%2, %3) <{keep_dims = true}> : (tensor<1x3x4x4xf32>, tensor<1xi32>) -> tensor<1x3x4x1xf32>
  %5 = "tfl.pseudo_const"() <{value = dense<9.99999974E-6> : tensor<f32>}> : () -> tensor<f32>
  %6 = tfl.add(%4, %5) <{fused_activation_function = "NONE"}> : (tensor<1x3x4x1xf32>, tensor<f32>) -> tensor<1x3x4x1xf32>
  %7 = "tfl.rsqrt"(%6) : (tensor<1x3x4x1xf32>) -> tensor<1x3x4x1xf32>
  %8 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<4xf32>}> : () -> tensor<4xf32>
  %9 = tfl.mul(%7, %8) <{fused_activation_function = "NONE"}> : (tensor<1x3x4x1xf32>, tensor<4xf32>) -> tensor<1x3x4x4xf32>
  %10 = tfl.sub(%arg0, %1) <{fused_activation_function = "NONE"}> : (tensor<1x3x4x4xf32>, tensor<1x3x4x1xf32>) -> tensor<1x3x4x4xf32>
  %11 = tfl.mul %10, %9 {fused_activation_function = "NONE"} : tensor<1x3x4x4xf32>
  %12 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<4x4xf32>}> : () -> tensor<4x4xf32>
  %13 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<4xf32>}> : () -> tensor<4xf32>
  %14 = "tfl.fully_connected"(%11, %12, %13) <{asymmetric_quantize_inputs = false, fused_activation_function = "NONE", keep_num_dims = true, weights_format = "DEFAULT"}> : (tensor<1x3x4x4xf32>, tensor<4x4xf32>, tensor<4xf32>) -> tensor<1x3x4x4xf32>
  return %14 : tensor<1x3x4x4xf32>
}

// CHECK-LABEL: @shift_folds_into_readers(
// CHECK:       tfl.mean{{.*}} tensor<1x3x4x1xf32>
// CHECK:       tfl.squared_difference{{.*}} tensor<1x3x4x4xf32>
// CHECK:       tfl.mean{{.*}} tensor<1x3x4x1xf32>
// CHECK:       tfl.add{{.*}} tensor<1x3x4x1xf32>
// CHECK:       tfl.rsqrt{{.*}} tensor<1x3x4x1xf32>
// CHECK:       tfl.mul{{.*}} tensor<1x3x4x4xf32>
// CHECK:       tfl.sub{{.*}} tensor<1x3x4x4xf32>
// CHECK:       tfl.mul{{.*}} tensor<1x3x4x4xf32>
// CHECK-NOT:   tfl.add
// CHECK:       tfl.fully_connected{{.*}} tensor<1x3x4x4xf32>
// CHECK-NEXT:  return
func.func @shift_folds_into_readers(%arg0: tensor<1x3x4x4xf32>) -> tensor<1x3x4x4xf32> {
  %0 = "tfl.pseudo_const"() <{value = dense<-1> : tensor<1xi32>}> : () -> tensor<1xi32>
  %1 = "tfl.mean"(%arg0, %0) <{keep_dims = true}> : (tensor<1x3x4x4xf32>, tensor<1xi32>) -> tensor<1x3x4x1xf32>
  %2 = tfl.squared_difference(%arg0, %1) : (tensor<1x3x4x4xf32>, tensor<1x3x4x1xf32>) -> tensor<1x3x4x4xf32>
  %3 = "tfl.pseudo_const"() <{value = dense<-1> : tensor<1xi32>}> : () -> tensor<1xi32>
  %4 = "tfl.mean"(%2, %3) <{keep_dims = true}> : (tensor<1x3x4x4xf32>, tensor<1xi32>) -> tensor<1x3x4x1xf32>
  %5 = "tfl.pseudo_const"() <{value = dense<9.99999974E-6> : tensor<f32>}> : () -> tensor<f32>
  %6 = tfl.add(%4, %5) <{fused_activation_function = "NONE"}> : (tensor<1x3x4x1xf32>, tensor<f32>) -> tensor<1x3x4x1xf32>
  %7 = "tfl.rsqrt"(%6) : (tensor<1x3x4x1xf32>) -> tensor<1x3x4x1xf32>
  %8 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<4xf32>}> : () -> tensor<4xf32>
  %9 = tfl.mul(%7, %8) <{fused_activation_function = "NONE"}> : (tensor<1x3x4x1xf32>, tensor<4xf32>) -> tensor<1x3x4x4xf32>
  %10 = tfl.sub(%arg0, %1) <{fused_activation_function = "NONE"}> : (tensor<1x3x4x4xf32>, tensor<1x3x4x1xf32>) -> tensor<1x3x4x4xf32>
  %11 = tfl.mul %10, %9 {fused_activation_function = "NONE"} : tensor<1x3x4x4xf32>
  %12 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<4xf32>}> : () -> tensor<4xf32>
  %13 = tfl.add(%11, %12) <{fused_activation_function = "NONE"}> : (tensor<1x3x4x4xf32>, tensor<4xf32>) -> tensor<1x3x4x4xf32>
  %14 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<4x4xf32>}> : () -> tensor<4x4xf32>
  %15 = "tfl.pseudo_const"() <{value = dense<5.000000e-01> : tensor<4xf32>}> : () -> tensor<4xf32>
  %16 = "tfl.fully_connected"(%13, %14, %15) <{asymmetric_quantize_inputs = false, fused_activation_function = "NONE", keep_num_dims = true, weights_format = "DEFAULT"}> : (tensor<1x3x4x4xf32>, tensor<4x4xf32>, tensor<4xf32>) -> tensor<1x3x4x4xf32>
  return %16 : tensor<1x3x4x4xf32>
}
